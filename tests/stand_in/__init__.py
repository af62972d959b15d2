"""A stand-in for the Apify platform, written from its documentation. It has never been compared with the real one."""
