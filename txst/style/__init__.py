"""The style transfer product: restyles a photo from a text or a painting."""
