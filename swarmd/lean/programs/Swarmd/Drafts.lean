import Swarmd.Reading

/-! Runs an unfinished proof, and says what is wrong with it and where it can be cut. -/
namespace Swarmd
open Lean Elab Meta

structure Step where
  span : Span
  /-- For `a <;> b`, where `a` stands. -/
  firstHalf : Option Span
  deriving ToJson

structure Fault where
  /-- Where Lean places the error, in bytes. -/
  offset : Nat
  line : Nat
  text : String
  /-- The goal that the failing tactic was given, if it is in one. -/
  goal : String
  deriving ToJson

structure Dissection where
  faults : Array Fault
  warnings : Array Diagnostic
  holes : Array Hole
  commands : Array Span
  /-- Each sequence of tactics that is run once, with the outer ones first. -/
  blocks : Array (Array Step) := #[]
  /-- Each term that proves something whose statement is written out. -/
  proofs : Array Span := #[]
  /-- The items of each `[…]`. -/
  lists : Array (Array Span) := #[]
  deriving ToJson

/-- Whether the tactics inside it may be run on several goals, or be allowed to fail. -/
def isCombinator (stx : Syntax) : Bool :=
  stx[1].getAtomVal == "<;>" || ["all_goals", "any_goals", "first", "try", "repeat", "repeat'", "iterate", "solve",
    "conv", "conv_lhs", "conv_rhs"].contains stx[0].getAtomVal

def stepOf (stx : Syntax) : Step :=
  { span := spanOf stx, firstHalf := if stx[1].getAtomVal == "<;>" then spanOf stx[0] else none }

/-- The term that a `have`, an `obtain`, a step of `calc` or a declaration gives for its statement. -/
def proofIn (stx : Syntax) : Option Syntax :=
  let kind := lastPart stx.getKind
  let hasStatement := stx.getArgs.any (·[0].isOfKind ``Parser.Term.typeSpec)
  if ["letIdDecl", "haveIdDecl", "letPatDecl", "havePatDecl"].contains kind && hasStatement then stx.getArgs.back?
  else if kind == "calcStep" then stx[2]
  else if kind == "calcFirstStep" then stx[1][1]
  else if kind == "declValSimple" then stx[1]
  else if kind == "obtain" && !stx[2].isNone then stx[3][1]
  else none

def listsIn (stx : Syntax) : Array (Array Span) :=
  (stx.getArgs.zipIdx.filter fun (child, index) => child.getAtomVal == "[" && stx[index + 2].getAtomVal == "]").map
    fun (_, index) => stx[index + 1].getSepArgs.map spanOf

partial def Dissection.withParts (draft : Dissection) (stx : Syntax) (isRunOnce := true) : Dissection := Id.run do
  if stx.isOfKind choiceKind then return draft.withParts stx[0] isRunOnce
  let mut draft := { draft with lists := draft.lists ++ listsIn stx }
  if isRunOnce then
    if stx.isOfKind ``Parser.Tactic.tacticSeq1Indented || stx.isOfKind ``Parser.Tactic.tacticSeqBracketed then
      let sequence := if stx.getNumArgs == 1 then stx[0] else stx[1]
      let steps := (sequence.getSepArgs.filter (·.getPos?.isSome)).map stepOf
      unless steps.isEmpty do draft := { draft with blocks := draft.blocks.push steps }
    if let some proof := (proofIn stx).filter (·.getPos?.isSome) then
      draft := { draft with proofs := draft.proofs.push (spanOf proof) }
  return stx.getArgs.foldl (fun draft child => draft.withParts child (isRunOnce && !isCombinator stx)) draft

/-- The goal before the smallest tactic that has this place in it. -/
def goalAt (commands : Array Ran) (offset : Nat) : IO String := do
  let around := (commands.flatMap (·.trees.toArray)).flatMap <| InfoTree.foldInfo (init := #[]) fun context info found =>
    match info with
    | .ofTacticInfo tactic =>
      let span := spanOf tactic.stx
      let isAround := isWritten tactic.stx && span.contains ⟨offset, offset + 1⟩
      if isAround then found.push (span.stop - span.start, context, tactic) else found
    | _ => found
  let some (_, context, tactic) := (around.qsort (·.1 < ·.1))[0]? | return ""
  let some goal := tactic.goalsBefore.head? | return ""
  return (← { context with mctx := tactic.mctxBefore }.ppGoals [goal]).pretty

def maxFaults := 20

/-- Runs the file. Also gives the proof state at each hole, and Lean's state at its end. -/
def dissect (imported : Command.State) (loaded : Syntax) (source : String) :
    IO (Dissection × Array ProofState × Command.State) := do
  let (_, commands, final) ← runFile imported loaded source
  let errors := (final.said.filter (·.severity == "error")).extract 0 maxFaults
  let faults ← errors.mapM fun { line, column, text, .. } => do
    let offset := (final.input.fileMap.ofPosition ⟨line, column⟩).byteIdx
    return { offset, line, text, goal := ← goalAt commands offset : Fault }
  let (holes, states) := (← findHoles commands).unzip
  let warnings := (final.said.filter (·.severity == "warning")).extract 0 200
  let draft : Dissection := { faults, warnings, holes, commands := commands.map (spanOf ·.stx) }
  return (commands.foldl (·.withParts ·.stx) draft, states, final.state)
