import Swarmd.ProofState
import Swarmd.Statement

/-! A goal as a tree of terms, from which the daemon chooses tactics and computes certificates. -/
namespace Swarmd
open Lean Elab Meta

/-- A term as a tree. Implicit arguments are left out. -/
structure Tree where
  /-- The constant that is applied, or one of `∀`, `fun`, `Sort`, `numeral`, `variable`, `apply` and `other`. -/
  head : String
  text : String
  /-- The constant at the head of its type, or `Prop`. -/
  type : String
  /-- The explicit arguments. For a binder, the variable's type and then the body. For `apply`, the function first. -/
  arguments : Array Tree := #[]
  /-- For a binder, a name for its variable that hides no other. -/
  binds : String := ""
  bindsInstance : Bool := false
  deriving ToJson, Inhabited

def maxTreeNodes := 1500
def maxTreeDepth := 60

structure Conversion where
  nodes : Nat := 0
  known : Std.HashMap Expr Tree := {}

def typeName (term : Expr) : MetaM String := do
  let type ← whnfR (← inferType term)
  return if type.isProp then "Prop" else (type.getAppFn.constName?.map toString).getD ""

/-- Past the limits, a term is left whole. -/
partial def toTree (term : Expr) (depth := 0) : StateRefT Conversion MetaM Tree := do
  let term := (← instantiateMVars term).cleanupAnnotations.headBeta
  modify fun state => { state with nodes := state.nodes + 1 }
  if let some tree := (← get).known[term]? then
    if tree.arguments.isEmpty then return tree
  let type ← typeName term
  if let some number := term.nat? <|> term.rawNatLit? then return { head := "numeral", text := toString number, type }
  let text ← match (← get).known[term]? with
    | some tree => pure tree.text
    | none => printed term
  let tree ← convert term { head := "other", text, type }
  modify fun state => { state with known := state.known.insert term tree }
  return tree
where
  convert (term : Expr) (leaf : Tree) : StateRefT Conversion MetaM Tree := do
    if (← get).nodes > maxTreeNodes || depth > maxTreeDepth then return leaf
    match term with
    | .forallE name type body info => binder { leaf with head := "∀" } name type body info
    | .lam name type body info => binder { leaf with head := "fun" } name type body info
    | .sort _ => return { leaf with head := "Sort" }
    | .fvar _ => return { leaf with head := "variable" }
    | _ =>
      let function := term.getAppFn
      let parameters := (← getFunInfoNArgs function term.getAppNumArgs).paramInfo
      let explicit := (term.getAppArgs.zipIdx.filter fun (_, index) => parameters[index]?.all (·.isExplicit)).map (·.1)
      let (head, parts) := match function with
        | .const name _ => (toString (writtenName name), explicit)
        | .fvar _ => ("apply", #[function] ++ explicit)
        | _ => ("other", explicit)
      return { leaf with head, arguments := ← parts.mapM (toTree · (depth + 1)) }
  binder (leaf : Tree) (name : Name) (type body : Expr) (info : BinderInfo) : StateRefT Conversion MetaM Tree := do
    let locals ← getLCtx
    let name := locals.getUnusedName (if name.hasMacroScopes then .mkSimple s!"h{locals.size}" else name)
    let typeTree ← toTree type (depth + 1)
    let bodyTree ← withLocalDecl name info type fun bound => toTree (body.instantiate1 bound) (depth + 1)
    return { leaf with arguments := #[typeTree, bodyTree], binds := toString name, bindsInstance := info.isInstImplicit }

structure Local where
  name : String
  type : Tree
  isInstance : Bool
  /-- Whether it was given a value, by `let` or `set`. -/
  hasValue : Bool
  deriving ToJson

/-- A goal: what may be named in it, and what is to be shown. -/
structure GoalView where
  locals : Array Local
  /-- Whether it has other variables or hypotheses, which cannot be named. -/
  hasUnnamed : Bool
  target : Tree
  /-- The definitions that it reaches, other than Lean's and Mathlib's, with the nearest first. -/
  definitions : Array Definition
  /-- The constants of Lean and Mathlib in the goal and in those definitions. -/
  vocabulary : Array String
  hasMathlib : Bool
  deriving ToJson

def viewGoal (target : Expr) : MetaM GoalView := StateRefT'.run' (s := ({} : Conversion)) do
  let env ← getEnv
  let reached := reachedBy env (← closedOver target)
  let target ← toTree target
  let context ← getLCtx
  let isNamed (each : LocalDecl) :=
    !each.userName.hasMacroScopes && (context.findFromUserName? each.userName).any (·.fvarId == each.fvarId)
  let (named, unnamed) := (← visibleLocals).partition isNamed
  let isInstance (each : LocalDecl) : MetaM Bool := return (← isClass? each.type).isSome
  return {
    target
    locals := ← named.mapM fun each => return {
      name := toString each.userName, type := ← toTree each.type, isInstance := ← isInstance each, hasValue := each.isLet }
    hasUnnamed := ← unnamed.anyM fun each => return !(← isInstance each)
    definitions := ← reached.filterMapM (describeDefinition ·)
    vocabulary := (reached.filter (isStandard env)).map toString
    hasMathlib := env.contains `sq_nonneg }
