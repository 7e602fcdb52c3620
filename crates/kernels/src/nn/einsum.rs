//! Einstein summation of one or two operands, through diagonals, sums, transposes and one batched product.

use anyhow::{Context, Result, bail, ensure};

use super::matmul;
use crate::array::{self, View};
use crate::math::{self, Comparison, Reduction};
use tensorscope_core::tensor::{DType, Dims, Tensor};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Label {
    Letter(char),
    /// An axis under the ellipsis, counted from its end.
    Broadcast(usize),
}

/// The labels of a term whose ellipsis, if it has one, stands for `hidden` axes.
fn parse(term: &str, hidden: usize) -> Result<Vec<Label>> {
    let (head, tail) = term.split_once("...").map_or((term, None), |(head, tail)| (head, Some(tail)));
    ensure!(!head.contains('.') && !tail.unwrap_or("").contains('.'), "the term {term:?} has a stray dot");
    ensure!(tail.is_some() || hidden == 0, "the term {term:?} leaves {hidden} axes without a label");
    let hidden = (0..hidden).rev().map(Label::Broadcast);
    Ok(head.chars().map(Label::Letter).chain(hidden).chain(tail.unwrap_or("").chars().map(Label::Letter)).collect())
}

/// A tensor whose axes have distinct labels.
struct Term {
    tensor: Tensor,
    labels: Vec<Label>,
}

impl Term {
    /// A repeated label takes the diagonal.
    fn new(tensor: &Tensor, text: &str) -> Result<Term> {
        let letters = text.chars().filter(|&letter| letter != '.').count();
        let hidden = tensor.rank().checked_sub(letters);
        let all = parse(text, hidden.with_context(|| format!("the term {text:?} does not fit {}", tensor.summary()))?)?;
        let mut labels = Vec::new();
        let mut view = View::of(&[]);
        for (label, (size, step)) in all.into_iter().zip(View::of(tensor.shape()).axes) {
            if let Some(earlier) = labels.iter().position(|&other| other == label) {
                ensure!(view.axes[earlier].0 == size, "a label of {text:?} has two sizes in {}", tensor.summary());
                view.axes[earlier].1 += step;
            } else {
                labels.push(label);
                view.axes.push((size, step));
            }
        }
        Ok(Term { tensor: view.read(tensor)?, labels })
    }

    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn sizes(&self, labels: &[Label]) -> Dims {
        labels.iter().map(|&label| self.axis(label).map_or(1, |axis| self.tensor.shape()[axis])).collect()
    }

    fn those(&self, wanted: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(wanted).collect()
    }

    fn summed_except(self, kept: &[Label]) -> Result<Term> {
        let axes: Vec<usize> = (0..self.labels.len()).filter(|&axis| !kept.contains(&self.labels[axis])).collect();
        let tensor = math::reduce(Reduction::Sum, &self.tensor, &axes, false)?;
        Ok(Term { tensor, labels: self.those(|label| kept.contains(label)) })
    }

    fn arranged(&self, order: &[Label]) -> Result<Tensor> {
        array::transpose(&self.tensor, &order.iter().filter_map(|&label| self.axis(label)).collect::<Dims>())
    }

    fn matrices(&self, batch: &[Label], rows: &[Label], columns: &[Label]) -> Result<Tensor> {
        let mut shape = self.sizes(batch);
        shape.extend([rows, columns].map(|labels| self.sizes(labels).iter().product::<usize>()));
        self.arranged(&[batch, rows, columns].concat())?.reshaped(&shape)
    }

    fn times(self, other: Term, output: &[Label]) -> Result<Term> {
        for label in self.those(|label| other.labels.contains(label)) {
            if let (Label::Letter(letter), [left, right]) = (label, [&self, &other].map(|term| term.sizes(&[label])[0]))
            {
                ensure!(left == right, "the label {letter} has the sizes {left} and {right}");
            }
        }
        let left = self.summed_except(&[output, &other.labels].concat())?;
        let right = other.summed_except(&[output, &left.labels].concat())?;
        let batch = left.those(|label| right.labels.contains(label) && output.contains(label));
        let inner = left.those(|label| !output.contains(label));
        let rows = left.those(|label| !right.labels.contains(label));
        let columns = right.those(|label| !left.labels.contains(label));
        let product =
            matmul(&left.matrices(&batch, &rows, &inner)?, &right.matrices(&batch, &inner, &columns)?, false, false)?;
        let shape = [&product.shape()[..batch.len()], &left.sizes(&rows), &right.sizes(&columns)].concat();
        Ok(Term { tensor: product.reshaped(&shape)?, labels: [batch, rows, columns].concat() })
    }

    /// A label that the output repeats puts the values on a diagonal, among zeros.
    fn into_output(self, output: &[Label]) -> Result<Tensor> {
        let position = |label: &Label| output.iter().position(|other| other == label);
        let shape = self.sizes(output);
        let mut result =
            array::broadcast_in_dim(&self.tensor, &shape, &self.labels.iter().filter_map(position).collect::<Dims>())?;
        for (axis, first) in output.iter().filter_map(position).enumerate().filter(|(axis, first)| axis != first) {
            let here = array::iota(DType::I64, &shape, axis)?;
            let there = array::iota(DType::I64, &shape, first)?;
            result = array::select(
                &math::compare(Comparison::Equal, &here, &there)?,
                &result,
                &Tensor::zeros(result.dtype(), &[])?,
            )?;
        }
        Ok(result)
    }
}

/// The equation is explicit: `ab,bc->ac`.
pub fn einsum(equation: &str, operands: &[&Tensor]) -> Result<Tensor> {
    const LONGEST_EQUATION: usize = 1024;
    ensure!(equation.len() <= LONGEST_EQUATION, "the equation is {} bytes long", equation.len());
    let compact: String = equation.split_whitespace().collect();
    let (inputs, output) =
        compact.split_once("->").with_context(|| format!("the equation {equation:?} has no \"->\""))?;
    ensure!(
        inputs.split(',').count() == operands.len(),
        "the equation {equation:?} does not have {} inputs",
        operands.len()
    );
    let mut terms = operands
        .iter()
        .zip(inputs.split(','))
        .map(|(tensor, text)| Term::new(tensor, text))
        .collect::<Result<Vec<_>>>()?;
    let hidden = terms.iter().map(|term| term.those(|label| matches!(label, Label::Broadcast(_))).len()).max();
    let output = parse(output, hidden.unwrap_or(0))?;
    let known = |label: &Label| terms.iter().any(|term| term.labels.contains(label));
    ensure!(output.iter().all(known), "the output of {equation:?} has a label that no input has");
    let result = match (terms.pop(), terms.pop(), terms.pop()) {
        (Some(only), None, _) => only.summed_except(&output)?,
        (Some(right), Some(left), None) => left.times(right, &output)?,
        _ => bail!("expected one or two inputs, got {}", operands.len()),
    };
    result.into_output(&output)
}

#[cfg(test)]
mod tests {
    use super::*;
    use tensorscope_core::testing::tensor;

    #[test]
    fn equations_contract_broadcast_and_take_diagonals() {
        let matrix = tensor("i32", &[2, 2], "[1, 2, 3, 4]");
        let vector = tensor("i32", &[2], "[5, 6]");
        let cases = [
            ("ij,jk->ki", vec![&matrix, &matrix], tensor("i32", &[2, 2], "[7, 15, 10, 22]")),
            ("...i,...i->...", vec![&matrix, &vector], tensor("i32", &[2], "[17, 39]")),
            ("ij,k->k", vec![&matrix, &vector], tensor("i32", &[2], "[50, 60]")),
            ("ii->", vec![&matrix], tensor("i32", &[], "[5]")),
            ("i->ii", vec![&vector], tensor("i32", &[2, 2], "[5, 0, 0, 6]")),
        ];
        for (equation, operands, expected) in cases {
            assert_eq!(einsum(equation, &operands).unwrap(), expected, "{equation}");
        }
        for equation in ["ij", "i->i", "ij->k", "i.j->i", "...j->j", "ij,jk->ik"] {
            assert!(einsum(equation, &[&matrix]).is_err(), "{equation}");
        }
    }
}
