"""Our own trainers. They import only public names and each other, as yours would."""
