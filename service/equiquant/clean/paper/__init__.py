"""The two methods of Van Hulle (1996), as published."""
