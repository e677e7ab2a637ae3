"""What a request waits for before it is sent: money, a free slot, and the rate limits."""
