"""Reviewing a delivery: ranking its pictures, and the page on which a curator ticks them."""
