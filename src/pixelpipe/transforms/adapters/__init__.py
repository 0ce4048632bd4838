"""Other libraries' transforms as ours. No library is imported: objects are recognised by their exact type's name."""
