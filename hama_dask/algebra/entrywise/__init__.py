"""Operations that combine the entries at the same place in each operand."""
