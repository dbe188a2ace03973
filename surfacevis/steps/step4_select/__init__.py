"""Step 4: fill each class's quota under the caps, and cut the selection into chunks."""
