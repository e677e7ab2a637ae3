"""`logs`: questions with known answers, asked along the user's own conversations."""
