"""Everything that assumes a graph whose state has `messages`."""
