"""KV caches that compress: by evicting keys in each head, by quantising them, or by offloading them."""
