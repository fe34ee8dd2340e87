//! The lifecycle rules that are easy to get wrong, a test or more for each.

mod contract;
mod failure;
mod moves;
mod order;
mod reads;
