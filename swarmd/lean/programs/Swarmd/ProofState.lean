import Swarmd.Source

/-!
The proof state at a `sorry`, and tactics tried on it.

What is found here is a hint. The script goes into a module, and the checker judges that.
-/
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

/-- The states at the places where a command says `sorry` or `admit`. -/
def sorriesIn (tree : InfoTree) : Array (Span × ProofState) :=
  tree.foldInfo (init := #[]) fun context info found => Id.run do
    unless isSorry info.stx && isWritten info.stx do return found
    match info with
    | .ofTacticInfo tactic =>
      let some goal := tactic.goalsBefore.head?.bind tactic.mctxBefore.findDecl? | return found
      return found.push (spanOf info.stx, ⟨{ context with mctx := tactic.mctxBefore }, goal.lctx, goal.type⟩)
    | .ofTermInfo term =>
      let some type := term.expectedType? | return found
      return found.push (spanOf info.stx, ⟨context, term.lctx, type⟩)
    | _ => return found

/--
Hides the declaration that the state is a part of, which Lean records as if it were proved already. `earlier` is the
environment before that declaration. It will not do where the statement made constants of its own, as a `match` does.
-/
def ProofState.withoutItself (state : ProofState) (earlier : Environment) : IO ProofState := do
  let closed ← state.run do instantiateMVars (← mkForallFVars (← getLCtx).getFVars state.target)
  let env := if closed.getUsedConstants.all earlier.contains then earlier
    else state.context.parentDecl?.toList.foldl addToCompletionBlackList state.context.env
  return { state with context.env := env }

/-! ### Terms, for choosing tactics -/

/-- A term as a tree. Implicit arguments are left out. -/
structure Tree where
  /-- The constant that is applied, or one of `∀`, `fun`, `Sort`, `numeral`, `variable` and `other`. -/
  head : String
  text : String
  isProposition : Bool
  /-- The explicit arguments. For a binder, the variable's type and then the body. -/
  arguments : Array Tree := #[]
  /-- For a binder, a name for its variable that hides no other. -/
  binds : String := ""
  bindsInstance : Bool := false
  deriving ToJson, Inhabited

def maxTreeNodes := 800
def maxTreeDepth := 60

/-- Prints a term so that it is likely to read back. -/
def printed (term : Expr) : MetaM String :=
  withOptions (·.setBool `pp.funBinderTypes true |>.setBool `pp.coercions.types true) do
    return (← ppExpr term).pretty (width := 1000000)

/-- The state counts the nodes so far. Past the limits, a term is left whole. -/
partial def toTree (term : Expr) (depth := 0) : StateRefT Nat MetaM Tree := do
  let term := (← instantiateMVars term).cleanupAnnotations.headBeta
  let leaf : Tree := { head := "other", text := ← printed term, isProposition := ← isProp term }
  modify (· + 1)
  if (← get) > maxTreeNodes || depth > maxTreeDepth then return leaf
  let binder (head : String) (name : Name) (type body : Expr) (info : BinderInfo) : StateRefT Nat MetaM Tree := do
    let locals ← getLCtx
    let name := locals.getUnusedName (if name.hasMacroScopes then .mkSimple s!"h{locals.size}" else name)
    let typeTree ← toTree type (depth + 1)
    let bodyTree ← withLocalDecl name info type fun bound => toTree (body.instantiate1 bound) (depth + 1)
    return { leaf with head, arguments := #[typeTree, bodyTree], binds := toString name, bindsInstance := info.isInstImplicit }
  if term.nat?.isSome || term.isRawNatLit then return { leaf with head := "numeral" }
  match term with
  | .forallE name type body info => binder "∀" name type body info
  | .lam name type body info => binder "fun" name type body info
  | .sort _ => return { leaf with head := "Sort" }
  | .fvar _ => return { leaf with head := "variable" }
  | _ =>
    let parameters := (← getFunInfoNArgs term.getAppFn term.getAppNumArgs).paramInfo
    let explicit := term.getAppArgs.zipIdx.filter fun (_, index) => parameters[index]?.all (·.isExplicit)
    let head := (term.getAppFn.constName?.map (toString ∘ writtenName)).getD "other"
    return { leaf with head, arguments := ← explicit.mapM (toTree ·.1 (depth + 1)) }

structure Local where
  name : String
  type : Tree
  deriving ToJson

/-- A goal: what may be named in it, and what is to be shown. -/
structure GoalView where
  locals : Array Local
  target : Tree
  deriving ToJson

def viewGoal (target : Expr) : MetaM GoalView := StateRefT'.run' (s := 0) do
  let target ← toTree target
  let named := (← visibleLocals).filter (!·.userName.hasMacroScopes)
  return { target, locals := ← named.mapM fun each => return { name := toString each.userName, type := ← toTree each.type } }

/-! ### Attempts -/

structure Attempt where
  isProved : Bool := false
  /-- The theorems that the proof uses. -/
  lemmas : Array String := #[]
  diagnostics : Array Diagnostic := #[]
  /-- The first goal that is left, if that was asked for. -/
  remaining : Option GoalView := none
  deriving ToJson

/-- Lean's quick table of the axioms that these constants rest on. The checker does not believe it. -/
def seemsSound (names : List Name) : CoreM Bool :=
  names.allM fun name => return (← collectAxioms name).all permittedAxioms.contains

def runTactics (target : Expr) (tactics : Syntax) (showsRest : Bool) : TermElabM Attempt := do
  let goal ← mkFreshExprSyntheticOpaqueMVar target
  let rest ← Term.withSynthesize <| Tactic.run goal.mvarId! (Tactic.withoutRecover (Tactic.evalTactic tactics))
  let said ← Core.getMessageLog
  if let first :: _ := rest then
    unless showsRest do return {}
    return { remaining := ← first.withContext do viewGoal (← first.getType) }
  let proof ← instantiateMVars goal
  let env ← getEnv
  -- Some tactics put their proof into a lemma of its own.
  let inside name := if (env.getModuleIdxFor? name).isSome then [] else ((env.find? name).map mentions).getD []
  let used := (reach inside (constantsIn [proof])).toList
  return {
    isProved := !said.hasErrors && !proof.hasExprMVar && (← seemsSound (constantsIn [proof]))
    lemmas := (used.filter fun name => (env.find? name).any isTheorem).toArray.map toString
    diagnostics := ← diagnostics said }

/-- Runs a script on the goal. One that does not parse or that fails has simply not proved it. -/
def ProofState.attempt (state : ProofState) (script : String) (heartbeats : Nat) (showsRest : Bool) : IO Attempt :=
  state.run do
    let input := Parser.mkInputContext script "<script>"
    let env ← getEnv
    let { options, currNamespace, openDecls, .. } := state.context
    let parser := Parser.andthenFn Parser.whitespace Parser.Tactic.tacticSeq.fn
    let parsed := parser.run input { env, options, currNamespace, openDecls } (Parser.getTokenTable env)
      (Parser.mkParserState script)
    if parsed.hasError || parsed.pos.byteIdx < script.utf8ByteSize then return {}
    let limited (context : Core.Context) := { context with fileMap := input.fileMap, maxHeartbeats := heartbeats * 1000 }
    let attempt := (runTactics state.target parsed.stxStack.back showsRest).run'
      { declName? := state.context.parentDecl?, errToSorry := false }
    withTheReader Core.Context limited <| withCurrHeartbeats <| tryCatchRuntimeEx attempt fun _ => return {}
