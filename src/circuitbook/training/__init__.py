"""Recipes, the training loop, the model file and the store."""
