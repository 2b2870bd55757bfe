"""`taskctl demo`: three scripted agents ship a small API on a throwaway board."""
