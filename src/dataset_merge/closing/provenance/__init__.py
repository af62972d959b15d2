"""The job `provenance`: its profiles, its rows and its manifests."""
