"""The contract between the service and its clients: verbs, options, results, errors and input checks."""
