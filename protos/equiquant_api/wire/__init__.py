"""The contract on the wire: the generated stubs, and conversion to and from them. The numerics never import it."""
