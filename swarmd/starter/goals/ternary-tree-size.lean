-- A full ternary tree with n levels has (3 ^ n - 1) / 2 nodes.

def ternaryNodes : Nat → Nat
  | 0 => 0
  | n + 1 => 1 + 3 * ternaryNodes n

theorem ternary_tree_size (n : Nat) : 2 * ternaryNodes n + 1 = 3 ^ n := by
  sorry
