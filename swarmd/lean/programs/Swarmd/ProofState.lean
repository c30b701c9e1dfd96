import Swarmd.Source

/-! The proof state at a `sorry`. -/
namespace Swarmd
open Lean Elab Meta

/-- A goal with all that Lean knew at that place. Any number of attempts can start from it. -/
structure ProofState where
  context : ContextInfo
  locals : LocalContext
  target : Expr

def ProofState.run (state : ProofState) (action : MetaM α) : IO α :=
  state.context.runMetaM state.locals (withLocalInstances state.locals.decls.toList.reduceOption action)

def visibleLocals : MetaM (Array LocalDecl) :=
  return (← getLCtx).decls.toArray.reduceOption.filter (!·.isImplementationDetail)

/-- The state whose target says that this one's, for all values of its variables, is false. -/
def ProofState.negated (state : ProofState) : IO ProofState := state.run do
  let claim ← mkForallFVars ((← visibleLocals).map (·.toExpr)) state.target
  return { state with locals := {}, target := mkNot (← instantiateMVars claim) }

/-- The goal as one closed statement. -/
def closedOver (target : Expr) : MetaM Expr := do
  instantiateMVars (← mkForallFVars (← getLCtx).getFVars target (usedLetOnly := false))

/-- Prints a term so that it is likely to read back. -/
def printed (term : Expr) : MetaM String :=
  withOptions (·.setBool `pp.funBinderTypes true |>.setBool `pp.coercions.types true) do
    return (← ppExpr term).pretty (width := 1000000)

/-- Lean's quick table of the axioms that these constants rest on. The checker does not believe it. -/
def seemsSound (names : List Name) : CoreM Bool :=
  names.allM fun name => return (← collectAxioms name).all permittedAxioms.contains

/-- A place where the file says `sorry` or `admit`. -/
structure Place where
  span : Span
  /-- Whether it stands for a term, and not for a tactic. -/
  isTerm : Bool
  state : ProofState

/-- The states at the places where a command says `sorry` or `admit`. -/
def sorriesIn (tree : InfoTree) : Array Place :=
  tree.foldInfo (init := #[]) fun context info found => Id.run do
    unless isSorry info.stx && isWritten info.stx do return found
    match info with
    | .ofTacticInfo tactic =>
      let some goal := tactic.goalsBefore.head?.bind tactic.mctxBefore.findDecl? | return found
      return found.push ⟨spanOf info.stx, false, { context with mctx := tactic.mctxBefore }, goal.lctx, goal.type⟩
    | .ofTermInfo term =>
      let some type := term.expectedType? | return found
      return found.push ⟨spanOf info.stx, true, context, term.lctx, type⟩
    | _ => return found

/--
Hides the declaration that the state is a part of, which Lean records as if it were proved already. `earlier` is the
environment before that declaration. It will not do where the statement made constants of its own, as a `match` does.
-/
def ProofState.withoutItself (state : ProofState) (earlier : Environment) : IO ProofState := do
  let closed ← state.run (closedOver state.target)
  let env := if closed.getUsedConstants.all earlier.contains then earlier
    else state.context.parentDecl?.toList.foldl addToCompletionBlackList state.context.env
  return { state with context.env := env }
