"""Read and write each provider's shape. All of a provider's quirks are in its one file."""
