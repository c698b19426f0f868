"""What the service and its clients share: the wire format, options, input checks, result types and errors."""
