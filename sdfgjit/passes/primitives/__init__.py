"""The rewrites that passes are made of. They know what is legal, but not what pays."""
