"""What a chapter imports."""
