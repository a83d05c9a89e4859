mod bodies;
mod rules;
