"""The engines that sample paths, over one flat form of the network."""
