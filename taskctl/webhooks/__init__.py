"""Events from outside: who may send them, how they are kept, and the tasks that they become."""
