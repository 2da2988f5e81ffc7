"""Learn from use, and write examples with a chat model. The only importer of scikit-learn."""
