"""Ways to make the world fail around the daemon: cut streams, refused memory and chaos."""
