"""What a seed names: its words, the methods that make samples of them, and a place among them."""
