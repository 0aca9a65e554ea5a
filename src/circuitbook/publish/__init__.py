"""From analyses to the book: parameters, figures, claims, execution and the site."""
