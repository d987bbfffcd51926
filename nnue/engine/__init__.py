"""Work with real chess engines over UCI: verifying nets, playing matches, making and rescoring data."""
