"""A trained model at rest: its recipe, its file, the store, and the TransformerLens export."""
