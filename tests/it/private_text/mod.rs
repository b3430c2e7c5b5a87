//! Inserts a marker into every private string of every launch and cluster kind. Then searches for it in every RPC's
//! response to other users, the metrics, the debug log and the exported spans.

mod disclosure;
mod fixture;
mod hadoop_submissions;
mod jobs;
mod requests;
