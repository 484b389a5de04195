"""The wire: frames, messages, the bounded server and the blocking client."""
