"""The default method, `likelihood`: fits many shapes of clean distribution, and averages them by their evidence."""
