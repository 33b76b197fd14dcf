"""Find secrets in text, by the labels near a value and by what the value reads as."""
