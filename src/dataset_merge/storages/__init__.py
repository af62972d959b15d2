"""One small storage interface, with the Apify API and the local disk behind it."""
