//! Pairs the inputs of two models, and carries each sample's feeds from one to the other.

use anyhow::{Context, Result};
use tensorscope_core::job::Cancelled;
use tensorscope_core::model::{Model, ValueId};
use tensorscope_core::tensor::{DType, Shape, Tensor, ValueType};
use tensorscope_kernels::array;
use tensorscope_kernels::distance::Errors;

use super::seed::Seeding;
use super::{Runner, Runs, Trace};
use crate::compare::{Feeds, Method, Notes, Side, names, types};

/// The most ways of pairing nameless inputs that are tried.
const MOST_ORDERS: usize = 24;

/// For each fed value of A, the value of B that is given the same.
type Order = Vec<Option<(ValueId, Method)>>;

/// One sample, ready for both models.
#[derive(Clone, Default)]
pub struct Inputs {
    pub a: Feeds,
    pub b: Feeds,
    pub carried: Vec<Carried>,
    /// Whether any of it is made up.
    pub is_seeded: bool,
}

/// A feed of A that B is given too.
#[derive(Clone)]
pub struct Carried {
    /// The position among A's feeds, and among B's.
    pub from: usize,
    pub to: usize,
    pub method: Method,
    /// The order of A's axes, if B has its channels at the other end.
    pub axes: Option<Vec<usize>>,
}

/// Makes each sample's inputs. The first sample settles what is open, and the others follow it.
pub struct Feeder<'r> {
    a: &'r Runner,
    b: &'r Runner,
    seed: u64,
    seeding: Seeding,
    settled: Vec<(ValueId, Option<(ValueId, Method)>)>,
}

impl<'r> Feeder<'r> {
    pub fn new(a: &'r Runner, b: &'r Runner, seed: u64) -> Feeder<'r> {
        Feeder { a, b, seed, seeding: Seeding::FIRST, settled: Vec::new() }
    }

    /// Runs A, and B with each way of pairing its inputs, and keeps the way whose results come nearest.
    pub fn first_runs(&mut self, given: &Feeds, notes: &mut Notes) -> Result<Runs<'r>> {
        let fed = self.fed_values(given);
        let orders = self.orders(&fed);
        let (first, others) = orders.split_first().context("the inputs cannot be paired")?;
        self.choose_seeding(given, &fed, first)?;
        let mut runs = self.record(self.inputs_in_order(given, &fed, first, 0, notes)?)?;
        let mut best = first;
        for order in others {
            let inputs = self.carry(runs.inputs.a.clone(), order, runs.inputs.is_seeded, notes)?;
            let b = Trace::record(self.b, &inputs.b, false)?;
            if remoteness(&runs.a, &b)? < remoteness(&runs.a, &runs.b)? {
                runs = Runs { a: runs.a, b, inputs };
                best = order;
            }
        }
        self.settled = fed.into_iter().zip(best.iter().copied()).collect();
        Ok(runs)
    }

    pub fn inputs(&self, given: &Feeds, sample: usize, notes: &mut Notes) -> Result<Inputs> {
        let fed = self.fed_values(given);
        let target = |&from: &ValueId| match self.settled.iter().find(|(known, _)| *known == from) {
            Some((_, target)) => *target,
            None => self.by_name(from),
        };
        self.inputs_in_order(given, &fed, &fed.iter().map(target).collect(), sample, notes)
    }

    pub fn record(&self, inputs: Inputs) -> Result<Runs<'r>> {
        self.a.job.begin_stage("Running the source");
        let a = Trace::record(self.a, &inputs.a, true)?;
        // Both models' packed weights may not fit.
        self.a.release()?;
        self.a.job.begin_stage("Running the converted model");
        let b = Trace::record(self.b, &inputs.b, false)?;
        Ok(Runs { a, b, inputs })
    }

    /// What is given, and the inputs that have no value of their own.
    fn fed_values(&self, given: &Feeds) -> Vec<ValueId> {
        let mut fed = self.a.inputs();
        fed.retain(|&value| self.a.model()[value].stored().is_none());
        fed.extend(given.iter().map(|(value, _)| *value));
        fed.sort_unstable();
        fed.dedup();
        fed
    }

    /// Takes the first sizes and ranges of made-up inputs on which both models run, or else on which A does.
    fn choose_seeding(&mut self, given: &Feeds, fed: &[ValueId], order: &Order) -> Result<()> {
        let mut tried: Vec<Feeds> = Vec::new();
        let mut runs_source = None;
        for seeding in Seeding::all() {
            self.seeding = seeding;
            let Ok(inputs) = self.inputs_in_order(given, fed, order, 0, &mut Notes::default()) else { continue };
            if !inputs.is_seeded {
                return Ok(());
            }
            if tried.contains(&inputs.a) {
                continue;
            }
            if gives_values(self.a, &inputs.a)? {
                if gives_values(self.b, &inputs.b)? {
                    return Ok(());
                }
                runs_source.get_or_insert(seeding);
            }
            tried.push(inputs.a);
        }
        self.seeding = runs_source.unwrap_or(Seeding::FIRST);
        Ok(())
    }

    fn inputs_in_order(
        &self,
        given: &Feeds,
        fed: &[ValueId],
        order: &Order,
        sample: usize,
        notes: &mut Notes,
    ) -> Result<Inputs> {
        let mut feeds = Feeds::new();
        let mut seeded = Vec::new();
        for (position, &value) in fed.iter().enumerate() {
            if let Some(feed) = given.iter().find(|(fed, _)| *fed == value) {
                feeds.push(feed.clone());
                continue;
            }
            let name = &self.a.model()[value].name;
            let target = order[position].map(|(target, _)| (self.b.model(), target));
            let seed = self.seed.wrapping_add((sample * fed.len() + position) as u64);
            let tensor = self.seeding.make(&self.a.side, value, target, seed);
            let tensor = tensor.with_context(|| format!("a feed is needed for {name:?}"))?;
            seeded.push(format!("{name:?} ({})", tensor.summary()));
            feeds.push((value, tensor));
        }
        if !seeded.is_empty() {
            notes
                .add(format!("Seeded values were made up for {}. Real data is the better test.", Notes::list(&seeded)));
        }
        self.carry(feeds, order, !seeded.is_empty(), notes)
    }

    fn carry(&self, feeds: Feeds, order: &Order, is_seeded: bool, notes: &mut Notes) -> Result<Inputs> {
        let mut inputs = Inputs { is_seeded, ..Inputs::default() };
        for (from, ((value, tensor), target)) in feeds.iter().zip(order).enumerate() {
            let Some((target, method)) = *target else { continue };
            let real = types::to_real(tensor, &self.a.model()[*value].ty)?;
            match convert(&real, self.b.model(), target) {
                Ok((stored, axes)) => {
                    inputs.carried.push(Carried { from, to: inputs.b.len(), method, axes });
                    inputs.b.push((target, stored));
                }
                Err(error) => notes.add_obstacle(format!("A feed could not be carried over to B: {error:#}")),
            }
        }
        Ok(Inputs { a: feeds, ..inputs })
    }

    fn by_name(&self, from: ValueId) -> Option<(ValueId, Method)> {
        let model = self.b.model();
        let target = if self.a.inputs().contains(&from) {
            self.b.inputs().into_iter().find(|&to| share_a_name(&self.a.side, from, &self.b.side, to))
        } else {
            let wanted = names::of_value(self.a.model(), from)?;
            let has_name = |name: &str| {
                name == wanted || names::members(name).flat_map(names::spellings).any(|member| member == wanted)
            };
            model
                .value_ids()
                .rfind(|&to| model[to].stored().is_none() && names::of_value(model, to).is_some_and(has_name))
        };
        Some((target?, Method::Name))
    }

    /// The ways to pair `fed` with B's inputs, likeliest first. Names settle what they can, and types narrow the rest.
    fn orders(&self, fed: &[ValueId]) -> Vec<Order> {
        let sources = self.a.inputs();
        let targets = self.b.inputs();
        let mut orders: Vec<Order> = vec![fed.iter().map(|&from| self.by_name(from)).collect()];
        for (position, from) in fed.iter().enumerate() {
            if !sources.contains(from) || orders[0][position].is_some() {
                continue;
            }
            let source = &self.a.model()[*from].ty;
            let mut extended = Vec::new();
            for order in orders {
                let count = extended.len();
                for &target in &targets {
                    let is_free = order.iter().flatten().all(|(taken, _)| *taken != target);
                    if is_free && (targets.len() == 1 || could_feed(source, &self.b.model()[target].ty)) {
                        let mut order = order.clone();
                        order[position] = Some((target, Method::Position));
                        extended.push(order);
                    }
                }
                if extended.len() == count {
                    extended.push(order);
                }
            }
            extended.truncate(MOST_ORDERS);
            orders = extended;
        }
        orders
    }
}

fn gives_values(runner: &Runner, feeds: &Feeds) -> Result<bool> {
    match runner.run(feeds) {
        Ok(outputs) => Ok(outputs.iter().any(|output| !output.is_empty())),
        Err(error) if error.is::<Cancelled>() => Err(error),
        Err(_) => Ok(false),
    }
}

/// How far B's first results are from any of A's, and its outputs from the nearest of A's. A fault spoils the outputs
/// whichever way the inputs are paired, but the results before it still tell.
fn remoteness(a: &Trace, b: &Trace) -> Result<f64> {
    const FIRST_RESULTS: usize = 48;
    // A converter fuses several operations into one.
    const FIRST_SOURCE_RESULTS: usize = 8 * FIRST_RESULTS;
    let results = |trace: &Trace, count: usize| -> Vec<usize> {
        let computed = trace.data_steps().flat_map(|step| trace.data_outputs(step)).take(count);
        computed.chain(trace.outputs.iter().flatten().copied()).collect()
    };
    let sources = results(a, FIRST_SOURCE_RESULTS);
    let mut sum = (b.outputs.iter().filter(|output| output.is_none()).count() * FIRST_RESULTS) as f64;
    for signal in results(b, FIRST_RESULTS) {
        let got = b.real(signal)?;
        let mut nearest = 1f64;
        for &source in sources.iter().filter(|&&source| a.signals[source].len() == got.len()) {
            // The root sets near agreement well apart from a mere likeness.
            nearest = nearest.min(Errors::or_endless(&a.real(source)?, &got).relative.sqrt());
        }
        sum += nearest;
    }
    Ok(sum)
}

/// The keys, names and aliases of an input or output, without those that an exporter made up.
pub fn telling_names(side: &Side, id: ValueId) -> Vec<&str> {
    let value = &side.model[id];
    let signatures = side.model.signatures.iter().filter(|signature| signature.graph == side.entry.graph);
    let keys = signatures.flat_map(|signature| signature.inputs.iter().chain(&signature.outputs));
    let all = keys.filter(|(_, value)| *value == id).map(|(key, _)| key).chain([&value.name]).chain(&value.aliases);
    all.map(|name| names::bare(name)).filter(|name| !names::is_generic(name)).collect()
}

pub fn share_a_name(a: &Side, from: ValueId, b: &Side, to: ValueId) -> bool {
    let wanted = telling_names(a, from);
    telling_names(b, to).iter().any(|name| wanted.contains(name))
}

/// A feed converts only to a type of the same kind.
#[derive(PartialEq)]
enum Kind {
    Real,
    Integer,
    Bool,
    Other,
}

fn kind(ty: &ValueType) -> Option<Kind> {
    Some(match ty.dtype? {
        dtype if dtype.is_float() || ty.quantization.is_some() => Kind::Real,
        dtype if dtype.is_integer() => Kind::Integer,
        DType::Bool => Kind::Bool,
        _ => Kind::Other,
    })
}

fn could_feed(source: &ValueType, target: &ValueType) -> bool {
    kind(source).zip(kind(target)).is_none_or(|(a, b)| a == b)
        && (source.shape.merge(&target.shape).is_some() || channel_move(&source.shape, &target.shape).is_some())
}

/// The orders of axes that move the channels from the front to the end, and back.
pub fn channel_moves(rank: usize) -> Vec<Vec<usize>> {
    if rank < 3 {
        return Vec::new();
    }
    let channels_last = [0].into_iter().chain(2..rank).chain([1]).collect();
    let channels_first = [0, rank - 1].into_iter().chain(1..rank - 1).collect();
    vec![channels_last, channels_first]
}

/// The order of axes that turns a tensor of `from` into one of `to` by moving its channels to the other end.
fn channel_move(from: &Shape, to: &Shape) -> Option<Vec<usize>> {
    let dims = from.dims()?;
    let fits = |order: &Vec<usize>| Shape::ranked(order.iter().map(|&axis| dims[axis])).merge(to).is_some();
    channel_moves(dims.len()).into_iter().find(fits)
}

/// The real values of a feed as B's value `to` stores them, and the order that their axes were given.
pub fn convert(real: &Tensor, b: &Model, to: ValueId) -> Result<(Tensor, Option<Vec<usize>>)> {
    let target = &b[to].ty;
    if target.shape.accepts(real.shape()) {
        return Ok((types::to_stored(real, target)?, None));
    }
    if let Some(order) = channel_move(&Shape::fixed(real.shape()), &target.shape) {
        return Ok((types::to_stored(&array::transpose(real, &order)?, target)?, Some(order)));
    }
    // An input of another size may still be one that the model can be resized to.
    let reshaped = target.shape.to_fixed().and_then(|shape| real.reshaped(&shape).ok());
    let resized = crate::runtime::feedable_shape(b, to).accepts(real.shape()).then(|| real.clone());
    let fitted = reshaped.or(resized);
    let fitted =
        fitted.with_context(|| format!("{} does not fit {:?}, which is {target}", real.summary(), b[to].name))?;
    Ok((types::to_stored(&fitted, target)?, None))
}
