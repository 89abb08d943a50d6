"""Rules for finding secrets in text, and masking them."""
