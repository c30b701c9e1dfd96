import Swarmd.ProofState

/-!
Tries a tactic script on a proof state.

What is found here is a hint. The script goes into a module, and the checker judges that.
-/
namespace Swarmd
open Lean Elab Meta

structure Trial where
  script : String
  heartbeats : Nat
  milliseconds : Nat
  /-- Whether it may leave goals, whose states are then kept. -/
  isStep : Bool
  deriving FromJson

/-- A goal that a step has left. -/
structure Subgoal where
  state : Nat
  tag : String
  /-- Equal for goals that read the same. -/
  key : String
  deriving ToJson

structure Attempt where
  /-- The goals that are left, which are none for a proof. Absent where the script has failed. -/
  subgoals : Option (Array Subgoal) := none
  isSlow : Bool := false
  /-- The theorems that the proof uses. -/
  lemmas : Array String := #[]
  diagnostics : Array Diagnostic := #[]
  deriving ToJson

def goalKey (target : Expr) : MetaM String :=
  return toString (hash (← closedOver target, (← visibleLocals).map (·.userName.hasMacroScopes)))

/-- Saves a goal as a state of its own. Gives nothing if it shares an unknown with others, and so cannot stand alone. -/
def keepGoal (origin : ProofState) (keep : ProofState → IO Nat) (goal : MVarId) : MetaM (Option Subgoal) :=
  goal.withContext do
    let target ← instantiateMVars (← goal.getType)
    if (← closedOver target).hasMVar then return none
    let context := { origin.context with env := ← getEnv, ngen := ← getNGen, mctx := {} }
    let state ← keep { context, locals := ← instantiateLCtxMVars (← getLCtx), target }
    return some { state, tag := toString (← goal.getTag).eraseMacroScopes, key := ← goalKey target }

def runTactics (state : ProofState) (tactics : Syntax) (isStep : Bool) (keep : ProofState → IO Nat) :
    TermElabM Attempt := do
  let goal ← mkFreshExprSyntheticOpaqueMVar state.target
  let rest ← Term.withSynthesize <| Tactic.run goal.mvarId! (Tactic.withoutRecover (Tactic.evalTactic tactics))
  let said ← Core.getMessageLog
  let proof ← instantiateMVars goal
  if said.hasErrors || proof.hasSorry then return {}
  unless rest.isEmpty do
    unless isStep do return {}
    let kept ← rest.toArray.mapM (keepGoal state keep ·)
    return { subgoals := if kept.all (·.isSome) then kept.reduceOption else none }
  if proof.hasExprMVar || !(← seemsSound (constantsIn [proof])) then return {}
  let env ← getEnv
  -- Some tactics put their proof into a lemma of its own.
  let inside name := if (env.getModuleIdxFor? name).isSome then [] else ((env.find? name).map mentions).getD []
  let used := reach inside (constantsIn [proof])
  return {
    subgoals := some #[]
    lemmas := (used.filter fun name => (env.find? name).any isTheorem).map toString
    diagnostics := ← diagnostics said }

/-- Runs the action with a token that is set once its time is up. Most tactics look at it often. -/
def withTimeLimit (milliseconds : Nat) (action : IO.CancelToken → IO α) : IO α := do
  let token ← IO.CancelToken.new
  let limit := (← IO.monoMsNow) + milliseconds
  discard <| IO.asTask (prio := .dedicated) do
    while (← IO.monoMsNow) < limit && !(← token.isSet) do IO.sleep 10
    token.set
  try action token finally token.set

/-- Runs a script on the goal. One that does not parse has simply failed. -/
def ProofState.attempt (state : ProofState) (trial : Trial) (keep : ProofState → IO Nat) : IO Attempt := do
  let input := Parser.mkInputContext trial.script "<script>"
  let { env, options, currNamespace, openDecls, .. } := state.context
  let parser := Parser.andthenFn Parser.whitespace Parser.Tactic.tacticSeq.fn
  let parsed := parser.run input { env, options, currNamespace, openDecls } (Parser.getTokenTable env)
    (Parser.mkParserState trial.script)
  if parsed.hasError || parsed.pos.byteIdx < trial.script.utf8ByteSize then return {}
  withTimeLimit trial.milliseconds fun token => do
    let limited (context : Core.Context) :=
      { context with fileMap := input.fileMap, maxHeartbeats := trial.heartbeats * 1000, cancelTk? := token }
    let attempt := (runTactics state parsed.stxStack.back trial.isStep keep).run'
      { declName? := state.context.parentDecl?, errToSorry := false }
    let result ← (state.run <| withTheReader Core.Context limited <| withCurrHeartbeats <|
      tryCatchRuntimeEx attempt fun _ => return {}).toBaseIO
    let result := result.toOption.getD {}
    return { result with isSlow := result.subgoals.isNone && (← token.isSet) }
