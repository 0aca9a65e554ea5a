"""Executing chapters, exporting a run, and building the site."""
