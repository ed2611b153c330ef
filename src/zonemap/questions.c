/*
 * questions.c
 *	  Taking an aggregate's questions down a path, to the scans that may answer them.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "planner/path.h"
#include "zonemap/zonemap.h"

/* The questions as one child of an Append would get them, or NIL. */
static List *
translate_questions(List *questions, const PathTarget *parent, const PathTarget *child)
{
	List *translated = NIL;
	ListCell *cell;

	foreach(cell, questions)
	{
		SfoptQuestion *question = memcpy(palloc(sizeof(SfoptQuestion)), lfirst(cell), sizeof(SfoptQuestion));
		int position = 0;

		while (question->column != NULL && position < list_length(parent->exprs) && !equal(list_nth(parent->exprs, position), question->column))
			position++;
		if (question->column != NULL && position >= list_length(child->exprs))
			return NIL;
		if (question->column != NULL)
			question->column = list_nth(child->exprs, position);
		translated = lappend(translated, question);
	}
	return translated;
}

static Path *
answer_from_children(PlannerInfo *root, AppendPath *original, List *questions)
{
	AppendPath *append = memcpy(palloc(sizeof(AppendPath)), original, sizeof(AppendPath));
	bool changed = false;
	ListCell *cell;

	append->subpaths = list_copy(original->subpaths);
	foreach(cell, append->subpaths)
	{
		Path *old = lfirst(cell);
		Path *new = sfopt_answering_path(root, old, translate_questions(questions, append->path.pathtarget, old->pathtarget));
		double share = append->path.parallel_aware && !old->parallel_aware ? 1 / sfopt_count_processes(append->path.parallel_workers) : 1;

		lfirst(cell) = new;
		changed |= new != old;
		append->path.rows = clamp_row_est(append->path.rows + share * (new->rows - old->rows));
		append->path.total_cost += share * (new->total_cost - old->total_cost + 0.5 * (new->rows - old->rows) * cpu_tuple_cost);
	}
	append->path.total_cost = Max(append->path.total_cost, append->path.startup_cost);
	append->path.pathkeys = NIL;
	return changed ? &append->path : &original->path;
}

/* The path, or a cheaper one whose zone scans leave out the rows for which they can answer the questions. */
Path *
sfopt_answering_path(PlannerInfo *root, Path *path, List *questions)
{
	Path *input;

	if (questions == NIL || path->param_info != NULL)
		return path;
	if (IsA(path, AppendPath))
		return answer_from_children(root, (AppendPath *) path, questions);
	if (!IsA(path, ProjectionPath))
		return path->parallel_workers > 0 && !path->parallel_aware ? path : sfopt_answering_scan(root, path, questions);
	input = sfopt_answering_path(root, ((ProjectionPath *) path)->subpath, questions);
	return input == ((ProjectionPath *) path)->subpath ? path : (Path *) create_projection_path(root, path->parent, input, path->pathtarget);
}
