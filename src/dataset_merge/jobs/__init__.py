"""A file for each job. A job prepares, emits and commits; reading, writing and charging are done for it."""
