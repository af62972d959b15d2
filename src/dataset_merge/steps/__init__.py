"""The steps that jobs are made of. None of them touches the network."""
