#include <inttypes.h>

#include "core/base/size.h"
#include "replay/phrase.h"
#include "views/page/parts.h"
#include "views/report_words.h"

enum {
    FINDINGS_SHOWN = 20,
    CARDS_SHOWN = 32,
    NOTES_SHOWN = 60,
    NAME_SIZE = 200,
    SENTENCE_SIZE = 700,
    PARAGRAPH_SIZE = 1500,
    TAGS_SIZE = 700,
};

enum {
    FINDING_MAX = MARKUP_GROWTH * (2 * PARAGRAPH_SIZE + 4 * NAME_SIZE) + TAGS_SIZE,
    CARD_MAX = MARKUP_GROWTH * (2 * SENTENCE_SIZE + 2 * NAME_SIZE) + TAGS_SIZE,
    NOTE_MAX = MARKUP_GROWTH * SENTENCE_SIZE + TAGS_SIZE,
    HEADER_MAX = MARKUP_GROWTH * (3 * SENTENCE_SIZE + 4 * NAME_SIZE) + 2 * TAGS_SIZE,
};

_Static_assert(HEADER_MAX + FINDINGS_SHOWN * FINDING_MAX + CARDS_SHOWN * CARD_MAX +
                       NOTES_SHOWN * NOTE_MAX <
                   PAGE_WORDS_MAX,
               "the words fit");

static void put_element(FILE *out, const char *tag, const char *class, const char *text,
                        size_t most)
{
    fprintf(out, "<%s class=\"%s\">", tag, class);
    markup_put(out, text, most);
    fprintf(out, "</%s>", tag);
}

/* What comes before the first colon stands out. */
static void put_lead(FILE *out, const char *tag, const char *class, const char *text)
{
    struct span rest = span_of(text);
    char *lead = alloc_span(span_next(&rest, ":"));
    fprintf(out, "<%s class=\"%s\"><b>", tag, class);
    markup_put(out, lead, NAME_SIZE);
    fputs("</b>", out);
    markup_put(out, text + strlen(lead), SENTENCE_SIZE);
    fprintf(out, "</%s>", tag);
    free(lead);
}

static const char *title_of(const struct diagnosis *diagnosis)
{
    static const char *const titles[] = {
        [OUTCOME_UNKNOWN] = "No recorded end",
        [OUTCOME_RUNNING] = "Still running",
        [OUTCOME_FINISHED] = "Finished",
        [OUTCOME_FAILED] = "Failed",
        [OUTCOME_KILLED] = "Killed",
        [OUTCOME_OUT_OF_MEMORY] = "Ran out of GPU memory",
        [OUTCOME_HOST_MEMORY] = "Stopped for its host memory",
    };
    if (diagnosis->outcome == OUTCOME_OUT_OF_MEMORY && diagnosis->job->processes.count > 1)
        return "A process ran out of GPU memory";
    return titles[diagnosis->outcome];
}

static void put_header(FILE *out, const struct diagnosis *diagnosis)
{
    const struct job *job = diagnosis->job;
    time_t start = (time_t)(job->start / SECOND);
    struct tm parts;
    char date[64] = "";
    if (gmtime_r(&start, &parts))
        strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", &parts);
    fputs("<header>\n<p class=\"faint\"><b>vramcap</b> report on job ", out);
    markup_put(out, job->name, NAME_SIZE);
    fprintf(out, ", started %s</p>\n", date);
    put_element(out, "h1", diagnosis->outcome >= OUTCOME_FAILED ? "alarm" : "calm",
                title_of(diagnosis), NAME_SIZE);
    fputs("\n<p>", out);
    put_element(out, "code", "command", phrase_command(job->lead), SENTENCE_SIZE);
    fputc(' ', out);
    put_element(out, "span", "ending", phrase_ending(job), SENTENCE_SIZE);
    fputs(job->cards.count ? "</p>\n" : " Its logs show no use of a GPU.</p>\n", out);
    if (diagnosis->request.bytes)
        put_lead(out, "p", "request", words_request(diagnosis));
    fputs("</header>\n", out);
}

/* The script shows these buttons, and gives them their work. */
static void put_show_button(FILE *out, int gpu, int process, const char *at, const char *label)
{
    if (gpu >= 0)
        fprintf(out,
                "<button type=\"button\" class=\"show\" hidden data-gpu=\"%d\" data-process=\"%d\" "
                "data-at=\"%s\">%s</button>",
                gpu, process, at, label);
}

static void put_finding(FILE *out, const struct job *job, const struct selection *selection,
                        const struct finding_group *group)
{
    const struct finding *finding = group->first;
    const struct usage *usage = finding->usage;
    fprintf(out, "<article class=\"finding%s\"><h2>", finding->is_fatal ? " fatal" : "");
    put_element(out, "span", "kind", finding->kind, NAME_SIZE);
    put_element(out, "span", "faint", words_whose(job, group), NAME_SIZE);
    fputs("</h2>", out);
    if (usage && selection_index(selection, usage) >= 0)
        put_show_button(out, selection_index(selection, usage->card),
                        selection_index(selection, usage->process),
                        finding->is_fatal               ? "refusal"
                        : finding->moment == MOMENT_END ? "end"
                                                        : "peak",
                        "Show what was held");
    put_element(out, "p", "text", finding->text, PARAGRAPH_SIZE);
    const char *source = usage ? phrase_source(finding->stack->place, usage->process) : NULL;
    if (source) {
        fputs("<p class=\"excerpt\">", out);
        put_element(out, "code", "faint", phrase_location(finding->stack->place, usage->process),
                    NAME_SIZE);
        put_element(out, "code", "source", source, NAME_SIZE);
        fputs("</p>", out);
    }
    put_element(out, "p", "advice", finding->advice, PARAGRAPH_SIZE);
    fputs("</article>\n", out);
}

static void put_left_out(FILE *out, size_t count, const char *one, const char *many)
{
    if (count)
        fprintf(out,
                "<p class=\"faint\">Left out here: %s. <code>vramcap report</code> has all.</p>\n",
                phrase_count(count, one, many));
}

static void put_findings(FILE *out, const struct diagnosis *diagnosis,
                         const struct selection *selection)
{
    size_t shown = min_u64(diagnosis->groups.count, FINDINGS_SHOWN - 1);
    for (size_t i = 0; i < shown; i++)
        put_finding(out, diagnosis->job, selection, &diagnosis->groups.items[i]);
    put_left_out(out, diagnosis->groups.count - shown, "more finding", "more findings");
}

static void put_card(FILE *out, const struct selection *selection, const struct card *card)
{
    fprintf(out,
            "<li><span class=\"meter\" title=\"The peaks of tensors (green) and of the charge "
            "(blue), out of %s\">",
            SIZE_TEXT(card->capacity));
    for (enum layer_id layer = LAYER_DRIVER; layer <= LAYER_TENSOR; layer++)
        fprintf(out, "<i style=\"width:%" PRIu64 "%%\"></i>",
                min_u64(mul_u64(card->layers[layer].bytes, 100) / card->capacity, 100));
    fputs("</span><span>", out);
    put_lead(out, "span", "headline", words_headline(card));
    fputc(' ', out);
    put_element(out, "span", "faint", card->name, NAME_SIZE);
    if (card->last_refusal.time && !card->last_refusal.usage->has_failed)
        put_element(out, "span", "refusal", words_refusal(&card->last_refusal), SENTENCE_SIZE);
    fputs("</span>", out);
    if (selection->cards.count > 1)
        put_show_button(out, selection_index(selection, card), -1, "peak", "Show");
    fputs("</li>\n", out);
}

void page_overview(FILE *out, const struct diagnosis *diagnosis, const struct selection *selection)
{
    const struct job *job = diagnosis->job;
    put_header(out, diagnosis);
    put_findings(out, diagnosis, selection);
    size_t shown = min_u64(selection->cards.count, CARDS_SHOWN);
    fputs("<ul class=\"cards\">\n", out);
    for (size_t i = 0; i < shown; i++)
        put_card(out, selection, selection->cards.items[i]);
    fputs("</ul>\n", out);
    put_left_out(out, job->cards.count - shown, "more GPU", "more GPUs");
    shown = min_u64(job->notes.count, NOTES_SHOWN);
    for (size_t i = 0; i < shown; i++)
        put_element(out, "p", "note", job->notes.items[i], SENTENCE_SIZE);
    put_left_out(out, job->notes.count - shown, "more note", "more notes");
}

void page_footnote(FILE *out, const struct diagnosis *diagnosis, const struct selection *selection)
{
    if (diagnosis->routine)
        put_finding(out, diagnosis->job, selection, &(struct finding_group){diagnosis->routine, 0});
}
