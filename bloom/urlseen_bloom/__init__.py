"""Keys to bits: hashing, sizing, layers and stores. Internal to urlseen."""
