"""The harness: what every suite and framework is measured with."""
