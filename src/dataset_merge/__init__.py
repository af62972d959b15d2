"""Merges, deduplicates, cleans and traces scraped datasets."""
