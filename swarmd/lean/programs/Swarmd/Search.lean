import Swarmd.Source

/-! Finds declarations among those that are imported, by their name or by a pattern in their type. -/
namespace Swarmd
open Lean Elab Meta

structure Found where
  name : String
  type : String
  module : String
  deriving ToJson

def maxFound := 30

/-- The imported declarations that someone wrote, and that are wanted. The shortest names come first. -/
def declarations (env : Environment) (isWanted : ConstantInfo → Bool) : Array ConstantInfo :=
  let found := env.constants.map₁.fold (init := #[]) fun found name info =>
    if isWanted info && !name.isInternalDetail && !Linter.isDeprecated env name then found.push (toString name, info)
    else found
  (found.qsort fun (one, _) (other, _) => one.length < other.length || one.length == other.length && one < other).map (·.2)

def hasPart (text part : String) : Bool := (text.splitOn part).length > 1

def byName (env : Environment) (words : List String) : Array ConstantInfo :=
  declarations env fun info =>
    let name := (info.name.toString (escape := false)).toLower
    words.all (hasPart name ·.toLower)

/-- Makes each name that means nothing into an unknown, so that `a + b = b + a` is a pattern. -/
def withUnknowns (pattern : Syntax) : TermElabM Syntax := do
  let isBinder (node : Syntax) := (node.getArgs.map (·.getAtomVal)).any ["∀", "∃", "∑", "∏", "fun"].contains
  let bound := (nodes pattern).filter isBinder |>.flatMap (nodes ·[1]) |>.map (·.getId)
  pattern.replaceM fun node => do
    if node.isOfKind ``Parser.Term.syntheticHole || node.isOfKind hygieneInfoKind || node.isOfKind ``Parser.Term.proj then
      return some node
    unless node.isIdent && node.getId.isAtomic && !bound.contains node.getId do return none
    unless (← resolveGlobalName node.getId).isEmpty do return none
    return some (← `(?$(⟨node⟩):ident)).raw

/-- The constants that a type must have, if the pattern is to be found in it. Instances may be spelt in many ways. -/
partial def neededConstants (pattern : Expr) : MetaM (Array Name) := do
  match pattern.consumeMData with
  | .forallE _ type body _ | .lam _ type body _ => return (← neededConstants type) ++ (← neededConstants body)
  | pattern =>
    let some name := pattern.getAppFn.constName? | return #[]
    if ← isInstance name then return #[]
    return #[name] ++ (← pattern.getAppArgs.flatMapM neededConstants)

/-- The premises and the conclusion of a pattern. -/
def statements : Expr → List Expr
  | .forallE _ type body _ => if body.hasLooseBVars then [] else type :: statements body
  | conclusion => [conclusion]

def occursIn (pattern : AbstractMVarsResult) (info : ConstantInfo) : MetaM Bool := withoutModifyingMCtx do
  forallTelescope info.type fun variables conclusion => do
    let (_, _, pattern) ← openAbstractMVarsResult pattern
    let parts := #[conclusion] ++ (← variables.mapM inferType)
    let isFound (wanted : Expr) := parts.anyM fun part => return (← kabstract part wanted).hasLooseBVars
    withReducibleAndInstances <| (statements pattern).allM isFound

def byPattern (query : String) : TermElabM (Array ConstantInfo) := do
  let env ← getEnv
  let written ← IO.ofExcept (Parser.runParserCategory env `term query "<query>")
  let pattern ← Term.withoutErrToSorry do
    let term ← Term.elabTerm (← withUnknowns written) none
    Term.synthesizeSyntheticMVars (postpone := .partial) (ignoreStuckTC := true)
    instantiateMVars term
  let needed ← neededConstants pattern
  if needed.isEmpty then refuse "the pattern names nothing to look for"
  let candidates := declarations env fun info => needed.all fun name => (info.type.find? (·.isConstOf name)).isSome
  let pattern ← abstractMVars pattern
  let mut found := #[]
  for info in candidates do
    if found.size == maxFound then break
    if ← withCurrHeartbeats (tryCatchRuntimeEx (occursIn pattern info) fun _ => pure false) then found := found.push info
  return found

def search (state : Command.State) (query : String) : IO (Array Found) := do
  let { opts, currNamespace, openDecls, .. } := state.scopes.head!
  let { env, ngen, .. } := state
  let context : ContextInfo := { env, ngen, fileMap := default, options := opts, currNamespace, openDecls }
  let words := (query.splitOn " ").filter (· != "")
  let isWord (word : String) := word != "_" && word.all fun letter => isIdRest letter || letter == '.'
  context.runMetaM {} do
    let found ← if words.all isWord then pure (byName env words) else (byPattern query).run'
    (found.extract 0 maxFound).mapM fun info => do
      let signature := (← PrettyPrinter.ppSignature info.name).fmt.pretty (width := 1000000)
      return { name := toString info.name, type := signature, module := toString ((moduleOf info.name).getD .anonymous) }
where
  moduleOf (name : Name) : Option Name := (state.env.getModuleIdxFor? name).bind (state.env.header.moduleNames[·.toNat]?)

/-- The pairs of neighbouring letters in the last part of a name. -/
def letterPairs (name : Name) : List (Char × Char) :=
  let letters := match name with
    | .str _ last => last.toList
    | _ => []
  letters.zip letters.tail

def namesLike (env : Environment) (written : String) : Array String :=
  let wanted := letterPairs written.toName
  let likeness (name : Name) :=
    let pairs := letterPairs name
    200 * min (pairs.countP wanted.contains) wanted.length / (pairs.length + wanted.length)
  let near := declarations env fun info => isTheorem info && likeness info.name ≥ 65
  ((near.map (·.name)).insertionSort (likeness · > likeness ·) |>.extract 0 100).map toString
