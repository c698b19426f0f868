"""The gRPC port. Servicers turn messages into calls on the registry; the interceptor does what all calls share."""
